"""Tables out: envelopes, text and files."""
