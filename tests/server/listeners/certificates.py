import grpc
import trustme

AUTHORITY = trustme.CA()


def pem_files(folder, name):
    certificate = AUTHORITY.issue_cert(name)
    blobs = certificate.cert_chain_pems[0], certificate.private_key_pem, AUTHORITY.cert_pem
    paths = [folder / f"{name}.{kind}" for kind in ("cert", "key", "ca")]
    for blob, path in zip(blobs, paths, strict=True):
        blob.write_to_path(path)
    return paths


def credentials(signer=None):
    if signer is None:
        return grpc.ssl_channel_credentials(AUTHORITY.cert_pem.bytes())
    own = signer.issue_cert("client")
    pems = AUTHORITY.cert_pem, own.private_key_pem, own.cert_chain_pems[0]
    return grpc.ssl_channel_credentials(*(pem.bytes() for pem in pems))
