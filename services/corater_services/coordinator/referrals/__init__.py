"""Referrals: detecting those that the workers cannot, and listing and resolving them."""
