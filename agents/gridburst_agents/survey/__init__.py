"""A survey of text classifiers: from labelled posts to a model in service."""
