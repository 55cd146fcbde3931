"""Saved policies: loading them, scoring them and filming them."""
