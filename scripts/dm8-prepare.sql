-- Prepares a DM8 server for canald. Run it in disql as SYSDBA, after changing the directory, the
-- password and the tables, and deleting step 1 if the server archives already. disql goes on after
-- an error, so run "canalctl check INSTANCE" afterwards: it says whether anything is left to do.
-- It follows the vendor's manuals, and has not been run on a real server. See canald-dm8(7).

-- 1. Archiving, unless V$ARCH_FILE lists files already. MOUNT interrupts the service.
-- Sizes are in MB. Small files keep each poll cheap. At SPACE_LIMIT the server deletes the oldest
-- files, so it must hold the longest outage of canald or of a consumer. Unless ARCH_FLUSH_BUF_SIZE
-- is 0, commits wait in a buffer, on a quiet server for minutes, before canald can see them.
ALTER DATABASE MOUNT;
ALTER DATABASE ARCHIVELOG;
ALTER DATABASE ADD ARCHIVELOG
    'TYPE=LOCAL, DEST=/dmdata/arch, FILE_SIZE=64, SPACE_LIMIT=102400, ARCH_FLUSH_BUF_SIZE=0';
ALTER DATABASE OPEN;

-- If the server archives already, look at its local destinations instead:
--   SELECT ARCH_DEST, ARCH_FILE_SIZE, ARCH_SPACE_LIMIT, ARCH_FLUSH_BUF_SIZE FROM V$DM_ARCH_INI
--       WHERE ARCH_TYPE = 'LOCAL';
-- For each that is not at 0, run this with its directory and sizes. It too interrupts the service:
--   ALTER DATABASE MOUNT;
--   ALTER DATABASE MODIFY ARCHIVELOG
--       'TYPE=LOCAL, DEST=/dmdata/arch, FILE_SIZE=64, SPACE_LIMIT=102400, ARCH_FLUSH_BUF_SIZE=0';
--   ALTER DATABASE OPEN;
-- If the server refuses that, set ARCH_FLUSH_BUF_SIZE = 0 in dmarch.ini and restart it.

-- 2. Whole rows in the redo, for every table. Some builds need a restart after this.
SP_SET_PARA_VALUE(1, 'RLOG_APPEND_LOGIC', 2);
SP_SET_PARA_VALUE(1, 'RLOG_IGNORE_TABLE_SET', 1);

-- 3. The mining package.
SP_CREATE_SYSTEM_PACKAGES(1, 'DBMS_LOGMNR');

-- 4. The account. Mining shows it the changes of every table, whatever it may SELECT.
-- Put no ampersand in the password, which disql takes for a variable, and no semicolon.
CREATE USER CANAL IDENTIFIED BY "Change_me_2026";
GRANT CREATE SESSION TO CANAL;
GRANT SOI TO CANAL;
GRANT VTI TO CANAL;
GRANT EXECUTE ON DBMS_LOGMNR TO CANAL;

-- SELECT shows it the primary key of a table, and lets it read LOBs back. To grant less, name
-- each table instead: GRANT SELECT ON SHOP.ORDERS TO CANAL;
GRANT SELECT ANY TABLE TO CANAL;
COMMIT;
