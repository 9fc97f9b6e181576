"""The Python libraries that bsk is timed against, one module per family of cases."""
