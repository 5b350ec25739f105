"""The segment graph: components, features, edges and adjusted IoU."""
