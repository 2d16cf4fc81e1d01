#pragma once

// Models and tokenizers from a Hugging Face folder. Link ebb::pretrained, which ebb::ebb does not include.

#include "ebb/io.hpp"
#include "ebb/nn.hpp"
#include "ebb/pretrained/generate.hpp"
#include "ebb/pretrained/language_model.hpp"
#include "ebb/pretrained/peft.hpp"
#include "ebb/pretrained/text_encoder.hpp"
#include "ebb/pretrained/tokenizer.hpp"
