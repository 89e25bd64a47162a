"""The bundled probes, installed as `vulnscan.models`."""
