from custom_nets.label_app.app import GliomaApp  # noqa: F401
