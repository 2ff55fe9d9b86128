"""The local stand-in for a model provider, which serves recorded turns and relays live ones."""
