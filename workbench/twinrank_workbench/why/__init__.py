"""Where a document was lost in one search, and what to try. It needs only `Target.call`."""
