"""Records through the engine: in any order, on one machine or many."""
