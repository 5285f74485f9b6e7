/* Scans text eight bytes at a time. The first byte is the least significant one of the word. */
#ifndef CLI_DATA_BYTE_SCAN_H
#define CLI_DATA_BYTE_SCAN_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Padded text ends with WORD_BYTES readable bytes, of which the first is its NUL terminator. */
enum { WORD_BYTES = 8 };

static inline uint64_t load_word(const char *text)
{
    uint64_t word;
    memcpy(&word, text, sizeof word);
    return word;
}

static inline uint64_t broadcast_byte(unsigned char byte)
{
    return byte * (UINT64_MAX / 0xff);
}

/* Sets the top bit of the first byte that is below `limit`, which is at most 128. Later bytes may
 * be flagged spuriously. */
static inline uint64_t get_bytes_below_mask(uint64_t word, unsigned char limit)
{
    return (word - broadcast_byte(limit)) & ~word & broadcast_byte(0x80);
}

/* Returns the index of the first nonzero byte, or WORD_BYTES. */
static inline size_t find_first_nonzero_byte(uint64_t byte_mask)
{
    return byte_mask ? (size_t)__builtin_ctzll(byte_mask) / 8 : WORD_BYTES;
}

#endif
