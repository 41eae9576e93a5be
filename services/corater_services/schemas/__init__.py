"""The requests, responses and errors that the client and the coordinator share.

A field without an alias is named by its JSON key, and so in the API's terms: a `read` is a rating.
"""
