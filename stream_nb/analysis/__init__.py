"""Questions about data and models: evaluate, tune, propose a spec, summarise."""
