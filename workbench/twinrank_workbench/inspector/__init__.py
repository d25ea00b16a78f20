"""The inspector: a page of static files, and the calls that it makes."""
