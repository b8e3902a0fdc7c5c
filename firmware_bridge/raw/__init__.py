"""Raw ADC captures: DCA1000 files, TI's four-chip cascade, and NumPy cubes."""
