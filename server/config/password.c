#include "config/password.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/x509.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"
#include "protocol/alloc.h"

/* Returns false, and leaves *password as it is, if text has a zero byte. */
static bool set_password(char **password, struct span text)
{
    if (memchr(text.data, '\0', text.size))
        return false;
    free(*password);
    *password = text_copy(text);
    return true;
}

/* The password is the file's bytes, which are never decoded. Blanks may belong to it, but the line
 * end does not. */
static bool read_password(const char *path, char **password, struct error *err)
{
    struct buf bytes = { 0 };
    bool done = text_read_file(path, &bytes, NULL, err) &&
                text_validate_not_utf16(path, buf_span(&bytes), err);
    struct span text = text_without_bom(buf_span(&bytes));
    while (text.size > 0 && (text.data[text.size - 1] == '\n' || text.data[text.size - 1] == '\r'))
        text.size--;
    if (done && (memchr(text.data, '\n', text.size) || !set_password(password, text)))
        done = error_set(err, "%s does not hold one line of text", path);
    buf_free(&bytes);
    return done;
}

static bool read_credential(const char *name, const char *file_key, char **password,
                            struct error *err)
{
    const char *dir = getenv("CREDENTIALS_DIRECTORY");
    if (strchr(name, '/')) {
        error_set(err, "a credential's name has no slash");
        return error_hint(err, "Name a file with %s.", file_key);
    }
    if (!dir || !dir[0]) {
        error_set(err, "CREDENTIALS_DIRECTORY is not set");
        return error_hint(err, "Run canald from a unit that has LoadCredential=%s:FILE.", name);
    }
    char *path = text_path(dir, name);
    bool done = read_password(path, password, err);
    free(path);
    return done;
}

static bool decode_base64(const char *text, struct buf *out)
{
    size_t size = strlen(text);
    int written = EVP_DecodeBlock(buf_reserve(out, size + 3), (const uint8_t *)text, (int)size);
    if (written < 3)
        return false;
    out->size = (size_t)written - (text[size - 1] == '=') - (text[size - 2] == '=');
    return true;
}

static EVP_PKEY *decode_public_key(const char *text)
{
    struct buf der = { 0 };
    EVP_PKEY *key = NULL;
    if (text && decode_base64(text, &der)) {
        const uint8_t *at = der.data;
        key = d2i_PUBKEY(NULL, &at, (long)der.size);
    }
    buf_free(&der);
    return key;
}

/* Druid encrypts with the private RSA key, which makes its ciphertext a PKCS #1 signature. */
static bool rsa_recover(EVP_PKEY *key, char **password)
{
    struct buf ciphertext = { 0 }, clear = { 0 };
    size_t size = (size_t)EVP_PKEY_size(key);
    EVP_PKEY_CTX *context = xcheck(EVP_PKEY_CTX_new(key, NULL));
    bool done = decode_base64(*password, &ciphertext) &&
                EVP_PKEY_verify_recover_init(context) > 0 &&
                EVP_PKEY_verify_recover(context, buf_reserve(&clear, size), &size, ciphertext.data,
                                        ciphertext.size) > 0;
    clear.size = size;
    done = done && set_password(password, buf_span(&clear));
    EVP_PKEY_CTX_free(context);
    buf_free(&ciphertext);
    buf_free(&clear);
    return done;
}

static bool decrypt_druid(const char *public_key, char **password, struct error *err)
{
    EVP_PKEY *key = decode_public_key(public_key);
    bool done = key && rsa_recover(key, password);
    if (!done) {
        error_set(err, key ? "this key does not decrypt the password"
                           : "canal.instance.enableDruid needs an RSA public key in Base64 here");
        error_hint(err, "Use the publicKey and the password from one run of Druid's ConfigTools.");
    }
    EVP_PKEY_free(key);
    ERR_clear_error();
    return done;
}

bool password_fetch(const struct lookup *l, const char *key, const char *file,
                    const char *credential, char **password, struct error *err)
{
    char file_key[64], credential_key[64];
    snprintf(file_key, sizeof file_key, "%s.file", key);
    snprintf(credential_key, sizeof credential_key, "%s.credential", key);
    if (file && credential) {
        error_set(err, "%s is set too", credential_key);
        error_hint(err, "Leave one of the two blank.");
        return lookup_add_location(l, file_key, err);
    }
    if (file && !read_password(file, password, err))
        return lookup_add_location(l, file_key, err);
    if (credential && !read_credential(credential, file_key, password, err))
        return lookup_add_location(l, credential_key, err);
    return true;
}

bool password_resolve(const struct lookup *l, struct instance_values *v, struct error *err)
{
    char **password = &v->settings.password;
    if (!*password)
        *password = xstrdup("");
    if (!password_fetch(l, "canald.password", v->password_file, v->password_credential, password,
                        err))
        return false;
    if (v->druid && **password && !decrypt_druid(v->druid_key, password, err))
        return lookup_add_location(l, "canal.instance.pwdPublicKey", err);
    return true;
}
