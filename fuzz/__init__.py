"""Feeds our parsers with generated input. Run: python -m fuzz --help"""
