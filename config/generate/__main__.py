from config.generate import generated

for path, text in generated().items():
    path.write_text(text)
