#include "utf8.h"

#include <iconv.h>
#include <locale.h>
#include <string.h>
#include <wctype.h>

uint32_t utf8_decode_next(const char **text)
{
    static iconv_t converter;
    if ((unsigned char)**text < 0x80)
        return (unsigned char)*(*text)++;
    if (!converter)
        converter = iconv_open("UCS-4LE", "UTF-8");
    uint32_t character = 0xfffd;
    char *source = (char *)*text;
    char *destination = (char *)&character;
    size_t source_size = strnlen(source, 4);
    size_t destination_bytes_left = sizeof character;
    iconv(converter, &source, &source_size, &destination, &destination_bytes_left);
    *text = destination_bytes_left ? *text + 1 : source;
    return character;
}

bool is_valid_utf8(const char *text)
{
    while (*text)
        if (utf8_decode_next(&text) == 0xfffd)
            return false;
    return true;
}

static wint_t convert_to_lower_case(uint32_t character)
{
    static locale_t locale;
    if (character >= 0x80 && !locale)
        locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    return character >= 0x80 && locale ? towlower_l(character, locale) : towlower(character);
}

int utf8_compare_ignoring_case(const char *a, const char *b)
{
    for (;;) {
        wint_t left = convert_to_lower_case(utf8_decode_next(&a));
        wint_t right = convert_to_lower_case(utf8_decode_next(&b));
        if (left != right || !left)
            return (left > right) - (left < right);
    }
}

static void convert_text(iconv_t converter, const char *source, size_t source_size, char *text,
                         size_t destination_bytes_left)
{
    iconv(converter, (char **)&source, &source_size, &text, &destination_bytes_left);
    *text = '\0';
}

void convert_latin1_to_utf8(const char *latin1_text, char *text)
{
    static iconv_t converter;
    if (!converter)
        converter = iconv_open("UTF-8", "ISO-8859-1");
    convert_text(converter, latin1_text, strlen(latin1_text), text, 2 * strlen(latin1_text));
}

void convert_ucs4_to_utf8(const char *characters, size_t character_count, char *text)
{
    static iconv_t converter;
    if (!converter)
        converter = iconv_open("UTF-8", "UCS-4LE");
    convert_text(converter, characters, 4 * character_count, text, 4 * character_count);
}
