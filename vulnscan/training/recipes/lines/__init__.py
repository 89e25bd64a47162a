"""The default recipe: function, line, edit and weakness heads on line-averaged activations."""
