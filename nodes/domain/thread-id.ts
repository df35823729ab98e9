// Thread ids are per tenant. A thread is stored under its caller's id, unless another tenant used that id first:
// then it is stored under the scoped id. A caller's id never contains a slash.

export const toScopedThreadId = (publicId: string, tenant: string) => `${publicId}/${tenant}`;

/** The caller's id of the thread that is stored under `storageId`. */
export const toPublicThreadId = (storageId: string) => storageId.replace(/\/.*/s, "");
