"""The experiments of the two papers that Forebay implements."""
