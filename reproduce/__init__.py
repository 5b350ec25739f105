"""Both papers, repeated with segtrust's public interface. See docs/reproduction.md."""
