"""A reference that is one unlabelled shape: the observed parts are arranged to cover it."""
