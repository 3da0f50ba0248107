"""`verify --against`: what other code made is read, paired with the input's frames, measured and diagnosed."""
