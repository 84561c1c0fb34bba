"""The microcontroller sources, importable as `wp_mcu` so that an installed wheel can find them."""
