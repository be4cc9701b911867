"""Retouching, which makes a fill read as whole from a distance and as a repair from close by."""
