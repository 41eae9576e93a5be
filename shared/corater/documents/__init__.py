"""Readers for essays that are one file each: text, Word, HTML and PDF, in directories or zips."""
