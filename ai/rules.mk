# Tests of the observer against real model programs. Setting them up needs micromamba, python3 and npm.
MODEL_TOOLS ?= $(CURDIR)/build/model
TEST_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: test-model
test-model: $(MODEL_TOOLS)/llama/bin/llama-server $(MODEL_TOOLS)/model.gguf $(MODEL_TOOLS)/cli/node_modules/.bin/codex ## Test against llama.cpp, Claude Code and Codex
	CONSOLED_MODEL_TOOLS=$(MODEL_TOOLS) go test -tags model -count=1 -run RealModel ./ai/model ./test

$(MODEL_TOOLS)/llama/bin/llama-server:
	micromamba create -y -q -p $(MODEL_TOOLS)/llama -c conda-forge 'llama.cpp=*=cpu*'

$(MODEL_TOOLS)/model.gguf:
	python3 -m venv $(MODEL_TOOLS)/venv
	$(MODEL_TOOLS)/venv/bin/pip install -q gguf huggingface_hub safetensors ml_dtypes
	$(MODEL_TOOLS)/venv/bin/python ai/model/modeltest/to_gguf.py $(TEST_MODEL) $@.part
	mv $@.part $@

$(MODEL_TOOLS)/cli/node_modules/.bin/codex:
	npm install --ignore-scripts --prefix $(MODEL_TOOLS)/cli @anthropic-ai/claude-code @openai/codex
