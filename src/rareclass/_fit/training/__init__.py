"""Drawing the rows of rounds and pilots, and training them."""
