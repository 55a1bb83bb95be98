"""The domain's types, names, schemas, findings and limits."""
