"""Files in, documents out. `files.read` is the way in; each format imports its library when needed."""
