"""The one learning path: labelled events become guarded writes to a store."""
