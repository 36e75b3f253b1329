"""The live page of `khepera ui`."""
