"""Extension modules. Private: nothing here is part of the public interface."""
