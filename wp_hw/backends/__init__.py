"""The devices that trainers run on."""
