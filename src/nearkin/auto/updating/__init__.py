"""Rows come and go: adding them under frozen parameters, and learning again without some."""
