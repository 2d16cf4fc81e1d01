// ebb's half of tools/check_tokenizers.py: for each line of input, a line with the answer of a folder's tokenizer.

#include <iostream>

#include "pretrained/tokenizer_answers.hpp"

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    std::ios::sync_with_stdio(false);
    try {
        const ebb::Tokenizer tokenizer = ebb::load_tokenizer(argv[1]);
        for (std::string line; std::getline(std::cin, line);) {
            std::cout << tokenizer_answer(tokenizer, nlohmann::json::parse(line)).dump(-1, ' ', true) << '\n';
        }
    } catch (const std::exception& error) {
        std::cerr << error.what() << '\n';
        return 1;
    }
}
