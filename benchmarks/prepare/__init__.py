"""Times `tokenwire prepare` beside the same job written by hand, with our engine and gigatoken."""
