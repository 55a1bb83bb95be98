"""Whether canonical tables evidently mean something else than they say."""
