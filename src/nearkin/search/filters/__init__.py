"""Packed rows whose distances bound the exact ones from below."""
