"""The `hiring` benchmark puts every name on every CV."""
