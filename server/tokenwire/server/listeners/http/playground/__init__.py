"""The playground: a page that shows tokens, and the two routes that only that page calls."""
