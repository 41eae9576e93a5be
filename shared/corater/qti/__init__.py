"""QTI Results Reporting 2.1 to 3.0: read written responses, and write scores back."""
