#pragma once

// A byte-level vocabulary spells a byte as its Latin-1 character if that is visible, and the others in turn as U+0100
// and on.

#include <array>
#include <optional>
#include <string>
#include <string_view>

namespace byte_spelling {

constexpr int no_byte = -1;

/// By code point. 68 bytes are invisible.
constexpr auto byte_of_letter = [] {
  std::array<int, 256 + 68> bytes{};
  bytes.fill(no_byte);
  std::size_t spare = 256;
  for (std::size_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[visible ? byte : spare++] = static_cast<int>(byte);
  }
  return bytes;
}();

/// Nothing if the spelling, which is valid UTF-8, has another letter.
inline std::optional<std::string> bytes_of(std::string_view spelling) {
  std::string bytes;
  for (std::size_t place = 0; place < spelling.size(); ++place) {
    std::size_t letter = static_cast<unsigned char>(spelling[place]);
    if (letter >= 0x80) letter = (letter - 0xC0) * 64 + static_cast<unsigned char>(spelling[++place]) % 64;
    if (letter >= byte_of_letter.size() || byte_of_letter[letter] == no_byte) return std::nullopt;
    bytes += static_cast<char>(byte_of_letter[letter]);
  }
  return bytes;
}

}  // namespace byte_spelling
