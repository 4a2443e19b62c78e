"""Moved to nearkin.vote.targets."""

from nearkin.vote.targets import read_sample_weight as read_sample_weight
