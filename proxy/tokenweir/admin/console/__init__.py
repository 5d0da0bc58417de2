"""The routes that the console's pages read. Their JSON may change between versions."""
