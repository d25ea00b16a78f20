"""All of twinrank that runs on a laptop."""
