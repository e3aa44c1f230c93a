"""The words of the product, as plain values. Nothing here does I/O."""
