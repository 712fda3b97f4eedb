"""All code that uses the private APIs of Faust and aiokafka. Each use has a test."""
