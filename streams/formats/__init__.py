"""What Forebay stores and sends to itself. Every value begins with its format version."""
