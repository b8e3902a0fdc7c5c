"""Track-to-track fusion: one track, with one id and a name, for each target that several sources see."""
